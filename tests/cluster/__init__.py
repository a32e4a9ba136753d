"""Real PostgreSQL and S3 servers, and the tests that need them."""
