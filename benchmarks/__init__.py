"""Speed measurements. Run them with `make bench`."""
