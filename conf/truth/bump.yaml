# r = exp(-sharpness |x - c|^2), with c the centre of the cube
bump:
  sharpness: 32
