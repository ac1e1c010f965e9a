"""IPython runs this file among the learner's own names, so it leaves none there."""

from importlib import import_module

import_module("nanocore.workbook.site.kernel").start(import_module("IPython").get_ipython())
del import_module
