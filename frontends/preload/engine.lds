{ global: dts_preload_open_carrier; local: *; };
