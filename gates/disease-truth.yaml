# A signature binds the question word for word. Rewording it opens this gate in every project.
signed_for: image
question: Does it show what its label says, knowing that any organisms are drawn?
who: A pathologist who reports the conditions that the labels name.
look_at: >-
  The label, then the image. Each feature that the label promises must be there, and none that
  it rules out. Where something was drawn on the image, compare it with the copy without overlays.
