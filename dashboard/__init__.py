"""The command line, the web server and the app shell."""
