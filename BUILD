exports_files(["LICENSE"])

exports_files(["README.md"])
