"""One set of runs, whether they are files, stored runs or a filter: reading, naming, working on and storing them."""
