exports_files(["config.md"])
