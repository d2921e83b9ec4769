"""Tapes: values, the file format, writing, reading and redaction."""
