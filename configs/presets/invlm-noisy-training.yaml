# Trains InvLM on vectors that say about as little of their sentence as an image's does.
# Tuned for SigLIP on Flickr8k's dev photos.
noise: 0.05
text_noise: 1.1
retrieved: 1.2
keep_concept: 0.3
made_up_words: 0.03
