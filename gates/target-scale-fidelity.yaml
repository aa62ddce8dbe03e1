# A signature binds the question word for word. Rewording it opens this gate in every project.
signed_for: image
question: Are its structures and detail right for the stated µm/px?
who: A pathologist or an imaging scientist who knows real scans at this scale.
look_at: >-
  The image at 1:1, beside a real field of the same scale. Compare the sizes of nuclei, cells and
  glands, and whether fine detail is as sharp as a scanner would give.
