from benchmarks.simple_features.comparing import main

if __name__ == "__main__":
    main()
