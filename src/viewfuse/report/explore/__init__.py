"""explore.html: one offline page on which people look at the clusters, and name them."""
