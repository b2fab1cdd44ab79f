"""What every command needs of its machine: files, the cache, the console, devices and downloads."""
