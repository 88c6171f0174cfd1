"""The data contracts, and the small parts that every other package shares.

Its modules are imported one by one, so that the command line starts without NumPy.
"""
