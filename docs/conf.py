from dimscan import __version__

project, release, copyright = "dimscan", __version__, "the dimscan authors"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, exclude_patterns, default_role = "furo", ["_build"], "code"
myst_heading_anchors = 3
autodoc_typehints, autodoc_member_order = "none", "bysource"
napoleon_use_ivar = True
