"""Which way each feature pushes, by how much, and how firmly."""
