"""Select, audit, sign and package synthetic histology images from one manifest."""
