"""`rlnb.export_panel`: a widget for `rlnb.export`."""
