"""A study: a folder of recordings, and the plain files that hold all the work done on them."""
