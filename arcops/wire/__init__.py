"""What model services send and accept. Everything here is a pure parser, and no shape of input makes one raise.

`base` defines a Wire and what it reads. Each format has a file, and `formats` tells which one a call is in.
`framing` cuts streams into events, and `recorded` reads all this from the draws on a tape.
"""
