# Student's t, scaled to standard deviation sigma
student_t:
  df: 5
