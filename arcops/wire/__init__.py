"""What model services send and accept. Pure parsers, one file a format."""
