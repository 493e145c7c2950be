"""Small compiled functions on arrays. Each has a plain NumPy twin in the tests."""
