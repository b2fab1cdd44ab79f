"""One module a layout, each with `recognises(folder)` and `read(folder)`. To add one, list it in reader.py."""
