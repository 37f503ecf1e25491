// Its folder has no row.
