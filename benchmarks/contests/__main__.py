from benchmarks.contests.comparing import main

if __name__ == "__main__":
    main()
