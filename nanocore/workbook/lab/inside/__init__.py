"""What can be seen only from inside nanocore's own runtime, and the driver that runs it."""
