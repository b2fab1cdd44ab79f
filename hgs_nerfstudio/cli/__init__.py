"""The hgs command. Heavy imports wait inside each function, so that --help is instant."""
