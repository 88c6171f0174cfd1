"""From the layout of a folder or a portal's download to a cohort. Each portal is one file."""
