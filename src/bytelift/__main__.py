from bytelift.cli import main

raise SystemExit(main())
