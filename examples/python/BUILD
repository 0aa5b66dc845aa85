exports_files(["kv_handoff.py"])
