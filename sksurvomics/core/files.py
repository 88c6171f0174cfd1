"""Names of files that reports write, and that commands look for before any long work."""

#: Lists the files of a report's export, which alone the next export into that folder may replace.
EXPORTED = ".exported"
