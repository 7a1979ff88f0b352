"""The files that fastat stores, each with a format version. Nothing here needs torch."""
