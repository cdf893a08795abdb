"""The field of view, and fibre bundles: cores, mesh, sampling and reconstruction."""
