"""From a folder or a table to arrays of labelled clips, and their leak-free splits."""
