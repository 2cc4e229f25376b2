"""Decision rules and operating points."""
