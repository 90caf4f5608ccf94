def choose_k(*a):
    raise NotImplementedError
