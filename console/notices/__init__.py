"""The Notices page, on which receivers are set up and tested, and deliveries are listed."""
