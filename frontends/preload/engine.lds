{ global: dts_preload_open_engine; local: *; };
