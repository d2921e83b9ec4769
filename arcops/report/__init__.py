"""Results as text and HTML. Nothing here measures."""
