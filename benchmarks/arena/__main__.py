from benchmarks.arena.contests import main

if __name__ == "__main__":
    main()
