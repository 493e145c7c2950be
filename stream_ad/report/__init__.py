"""What people look at: one page, as a file, on the HTTP port or in a notebook."""
