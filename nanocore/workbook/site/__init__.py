"""The workbook as a static JupyterLite site. `build` makes one, and `kernel` runs in it."""
