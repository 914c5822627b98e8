# one polynomial for all the data, tuned by degree
polynomial: {}
