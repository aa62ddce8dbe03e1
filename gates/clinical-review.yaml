# A signature binds the question word for word. Rewording it opens this gate in every project.
signed_for: image
question: Has a pathologist looked at it at full resolution and found it plausible tissue?
who: A pathologist who knows this kind of tissue and did not make the images.
look_at: >-
  The whole image, then every part of it at 1:1. Look for structures that tissue cannot form,
  malformed or repeated nuclei, seams, and areas that are smeared or empty. Look for burnt-in text
  too, such as a name, a record number, a date or a slide's label: no screen reads it, and it must not ship.
