"""For those who write a workbook: proving its exercises, and handing it out."""
