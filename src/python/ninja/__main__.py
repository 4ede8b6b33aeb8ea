from . import ninja

if __name__ == "__main__":
    ninja()
