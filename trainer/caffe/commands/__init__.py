"""The subcommands of `trainer caffe`."""
