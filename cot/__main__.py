from cot.cli import main

raise SystemExit(main())
