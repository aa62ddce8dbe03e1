"""First projects: one from a user's folders of images, and one from nothing."""
