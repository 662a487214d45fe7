import { ViewCard } from "../parts/ViewCard";
import { linkTo } from "../place";
import type { PageProps } from "./page";

/** Every view of the registry, with no code of its own. */
export function TablesPage({ scope, about, place }: PageProps) {
  const view = about.views.find(({ name }) => name === (place.view ?? "steps")) ?? about.views[0];
  return (
    <div class="with-list">
      <nav class="card view-list" aria-label="Views">
        {about.views.map(({ name, help }) => (
          <a
            key={name}
            title={help}
            href={linkTo({ ...place, view: name })}
            aria-current={name === view.name ? "page" : undefined}
          >
            {name}
          </a>
        ))}
      </nav>
      <ViewCard key={view.name} scope={scope} view={view.name} title={view.name} note={view.help} pageSize={50} />
    </div>
  );
}
