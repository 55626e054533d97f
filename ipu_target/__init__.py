"""The machine and its file formats. Internal, except for the names that `ipu` re-exports."""
