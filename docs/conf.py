import sksurvomics

project = "sksurvomics"
release = sksurvomics.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "groupwise"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator, Module, tuple",
    # scikit-learn generates these, with references into its own manual.
    "exclude-members": "set_fit_request, set_score_request, set_split_request, set_output, "
    "get_metadata_routing",
}
napoleon_google_docstring = False
napoleon_use_ivar = True
